# An image with the Linux package, for amd64 or arm64. It has never been built: see docs/install.md.
FROM --platform=linux/amd64 mambaorg/micromamba:2 AS micromamba

# Both packages are made on x86-64.
FROM --platform=linux/amd64 debian:12 AS build
ARG TARGETARCH
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cache \
    if [ "$TARGETARCH" = arm64 ]; then target=linux-aarch64; else target=linux-x86_64; fi && \
    archive=$(scripts/package $target) && \
    mkdir /opt/plait && tar -xf "$archive" -C /opt/plait --strip-components=1

FROM debian:12-slim
# Mesa has the Vulkan drivers of AMD and Intel. NVIDIA's container toolkit brings its own driver.
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates libvulkan1 mesa-vulkan-drivers && \
    rm -r /var/lib/apt/lists && \
    useradd --uid 1000 --create-home plait && install -d -o plait /cache
COPY --from=build /opt/plait /opt/plait
ENV PATH=/opt/plait/bin:$PATH XDG_CACHE_HOME=/cache NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
VOLUME /cache
EXPOSE 8000
ENTRYPOINT ["plait"]
CMD ["serve", "--host", "0.0.0.0"]
