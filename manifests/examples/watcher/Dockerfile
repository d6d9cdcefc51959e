# The watcher's image: busybox, whose wget cannot send a PATCH, plus kubectl. Put a static kubectl in bin/ first.
ARG BASE=busybox:1.37
FROM $BASE
COPY bin/ /bin/
ENV PATH=/bin
