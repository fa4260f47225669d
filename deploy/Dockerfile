# `make image` does the first stage's work with this host's Go, and builds only the second.
# With Docker instead, from the top of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=1.0.0 -t ibarp:1.0.0 .
#   docker run --network host --uts host --cap-drop ALL --cap-add NET_RAW --device /dev/infiniband ibarp:1.0.0

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN GOARCH="$TARGETARCH" VERSION="$VERSION" deploy/image/stage /out

# The server runs as root, and needs only NET_RAW. It cannot be another user, because the
# umad devices belong to root, and container runtimes give added capabilities only to root.
FROM scratch
COPY --from=build /out/ /
ENTRYPOINT ["/usr/bin/ibarp-coredns"]
CMD ["-conf", "/etc/ibarp/Corefile"]
