# ci/lanes/images makes the base from Debian's packages and kopf.
FROM notes-base
COPY app /app
# This leaves a whiteout in the layer, and the init container checks that it was obeyed.
RUN rm /etc/debian_version
ENV PYTHONPATH=/opt/kopf:/app
USER nobody
WORKDIR /app
ENTRYPOINT ["python3"]
CMD ["-m", "kopf", "run", "--standalone", "--all-namespaces", "notes.py"]
