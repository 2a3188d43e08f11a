#!/usr/bin/env bash
# Builds the Dockerfile with buildah, where there is no container engine and no image can be pulled. Its two bases are
# stand-ins made by debootstrap, with only the packages that the published images have.
# Needs root, Rust, buildah and debootstrap.
#
#   scripts/checks/image.sh full     build the image, and run its demo (about 30 minutes of one core)
#   scripts/checks/image.sh short    install the build stage's packages, and configure librdkafka and OpenSSL with them
set -euo pipefail

if [[ ! ${1:-} =~ ^(full|short)$ ]]; then
    echo "usage: $0 full | short" >&2
    exit 2
fi

cd "$(dirname "$0")/../.."
mkdir -p target
scratch=$(mktemp -d "$PWD/target/image.XXXXXX")
trap 'rm -rf --one-file-system "$scratch"' EXIT
mapfile -t bases < <(awk '$1 == "FROM" { print $2 }' Dockerfile)
if [[ ! ${bases[*]} =~ ^rust:[0-9.]+-slim-bookworm\ gcr.io/distroless/cc-debian12:nonroot$ ]]; then
    echo "error: there are no stand-ins for ${bases[*]}; change this script to match the Dockerfile" >&2
    exit 1
fi
export BUILDAH_ISOLATION=chroot TMPDIR=$scratch

buildah() {
    command buildah --storage-driver vfs --root "$scratch/storage" --runroot "$scratch/run" "$@"
}

stand_in() { # IMAGE FOLDER CONFIG_FLAG...
    local container
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$2" /
    buildah config "${@:3}" "$container"
    buildah commit --quiet --rm "$container" "$1" >/dev/null
}

# The slim Rust image adds these three packages and a toolchain to Debian. This machine's toolchain is mounted later.
debian=$scratch/debian
debootstrap --variant=minbase --include=ca-certificates,gcc,libc6-dev bookworm "$debian" >"$scratch/debootstrap.log" ||
    { cat "$scratch/debootstrap.log" && false; }
rm "$debian"/var/cache/apt/archives/*.deb
# Cargo must trust what this machine trusts, in case it is behind a proxy.
cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$debian/etc/ssl/certs/ca-certificates.crt"
stand_in "docker.io/library/${bases[0]}" "$debian" --env CARGO_HOME=/usr/local/cargo \
    --env "CARGO_BUILD_JOBS=${CARGO_BUILD_JOBS:-default}" --env PATH=/usr/local/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin

if [[ $1 == short ]]; then
    source_of() { # CRATE
        cargo metadata --locked --format-version 1 | grep -o "\"manifest_path\":\"[^\"]*/$1-[0-9][^\"]*" | cut -d '"' -f 4 |
            xargs dirname
    }
    mkdir "$scratch/sources"
    cp -r "$(source_of rdkafka-sys)/librdkafka" "$(source_of openssl-src)/openssl" "$scratch/sources"
    {
        sed '/^COPY /,$d' Dockerfile
        echo 'RUN cd /c/librdkafka && ./configure --disable-ssl --disable-gssapi --disable-curl && make -C src rdkafka_error.o'
        echo 'RUN cd /c/openssl && perl Configure no-shared no-module no-tests'
    } >"$scratch/Dockerfile"
    buildah build --pull-never --volume "$scratch/sources:/c" --file "$scratch/Dockerfile" "$scratch/sources"
    echo "ok: librdkafka and OpenSSL configure with the build stage's packages"
    exit
fi

# The distroless image has these libraries, and no program.
distroless=$scratch/distroless
mkdir -p "$distroless"/{etc/ssl/certs,tmp}
chmod 1777 "$distroless/tmp"
chroot "$debian" dpkg --listfiles libc6 libgcc-s1 libgomp1 libssl3 libstdc++6 | sed -n '/\.so/s,^/,,p' |
    tar --create --directory "$debian" --files-from - | tar --extract --directory "$distroless"
cp "$debian/etc/ssl/certs/ca-certificates.crt" "$distroless/etc/ssl/certs"
stand_in "${bases[1]}" "$distroless" --env PATH=/usr/local/bin --user 65532

buildah build --pull-never --volume "$(rustc --print sysroot):/usr/local/rust:ro" --tag topicdrift .
container=$(buildah from --pull-never topicdrift)
entrypoint=$(buildah inspect --type image --format '{{index .OCIv1.Config.Entrypoint 0}}' topicdrift)
buildah run "$container" -- "$entrypoint" demo | tee "$scratch/demo.txt"
if ! grep -q type_changed "$scratch/demo.txt"; then
    echo "error: the image's demo reports no type_changed" >&2
    exit 1
fi
echo "ok: the image builds, and its demo runs"
