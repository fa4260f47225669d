# From the top of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=1.0.0 -t ibarp:1.0.0 .
#   docker run --network host --uts host --cap-drop ALL --cap-add NET_RAW --device /dev/infiniband ibarp:1.0.0

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH="$TARGETARCH" go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/usr/bin/ ./cmd/... \
    && mv /out/usr/bin/coredns /out/usr/bin/ibarp-coredns \
    && install -D -m 644 deploy/package/Corefile /out/etc/ibarp/Corefile \
    && install -D -m 644 LICENSE /out/usr/share/doc/ibarp/LICENSE \
    && mkdir -p /out/run/ibarp

# It runs as root, with NET_RAW alone: the umad devices belong to root, and
# container runtimes give added capabilities to no other user.
FROM scratch
COPY --from=build /out/ /
ENTRYPOINT ["/usr/bin/ibarp-coredns"]
CMD ["-conf", "/etc/ibarp/Corefile"]
