# For machines without Triton, such as Macs. Kernels are emulated on the CPU. docs/install.md has the commands.
FROM python:3.12-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git make \
    && rm -rf /var/lib/apt/lists/*

# PyTorch's CPU build, which spares several gigabytes of CUDA libraries.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch==2.13.0

# Not in the cache, which a volume hides when the image runs.
ENV HARNESS_AITER=/opt/aiter

COPY . /opt/mxfp4-harness
RUN make -C /opt/mxfp4-harness setup

ENV PATH=/opt/mxfp4-harness/.venv/bin:$PATH \
    HARNESS_CACHE=/cache \
    TRITON_CACHE_DIR=/cache/triton
WORKDIR /workspace
ENTRYPOINT ["harness"]
CMD ["bench"]
