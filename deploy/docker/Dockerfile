# From the top of the checkout: docker build -f deploy/docker/Dockerfile -t lossyloop .
FROM python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir /source \
    && rm -rf /source \
    && useradd --create-home lossyloop \
    && install -d -o lossyloop /data /keys
USER lossyloop
WORKDIR /data
# Compile the kernels now, so that a restarted container commands again at once.
RUN lossyloop run --no-report --steps 10 --out /tmp/first && rm -rf /tmp/first
ENTRYPOINT ["lossyloop"]
