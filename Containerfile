# See docs/operating.md. This base has the glibc that llama.cpp's official CUDA build needs.
ARG BASE=ubuntu:24.04
FROM $BASE

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        python3-venv ca-certificates git ripgrep bubblewrap g++ cmake make libvulkan1 mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/*

# The build sees no .git. For a commit's own version, pass what inhouse --version shows in the checkout.
ARG SETUPTOOLS_SCM_PRETEND_VERSION_FOR_INHOUSE
COPY . /src
RUN python3 -m venv /opt/inhouse \
    && /opt/inhouse/bin/pip install --no-cache-dir -c /src/constraints.txt /src \
    && rm -rf /src \
    && useradd --uid 10001 --create-home inhouse \
    && install -d -m 700 -o inhouse /data

ENV PATH=/opt/inhouse/bin:$PATH \
    LANG=C.UTF-8 \
    INHOUSE_HOME=/data \
    INHOUSE_HOST=0.0.0.0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /home/inhouse
VOLUME /data
EXPOSE 8765
ENTRYPOINT ["inhouse"]
CMD ["serve"]
