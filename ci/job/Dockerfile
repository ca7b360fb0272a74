# The Job's image: orphanproof's, and a folder with orphanproof.yaml and all that it names.
#
#   docker build -f ci/job/Dockerfile -t orphanproof-project:dev FOLDER

ARG ORPHANPROOF=orphanproof
FROM ${ORPHANPROOF}
COPY --chown=65532:65532 . /project/
