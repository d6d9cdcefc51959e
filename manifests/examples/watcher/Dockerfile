# The watcher's image: busybox, whose wget cannot send a PATCH, plus kubectl. Put kubectl in root/bin/ first.
ARG BASE=busybox:1.37
FROM $BASE
COPY root/ /
ENV PATH=/bin
