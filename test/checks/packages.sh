#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The Debian, RPM and conda packages build, and what they hold carries traffic.
# time-limit: 1500
# on-request: it fetches conda's compilers, and builds the plugin three times
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"

need_packages dpkg-buildpackage:dpkg-dev dh:debhelper rpmbuild:rpm rpm2cpio:rpm2cpio cpio:cpio
locked "$deps/.lock" conda_prefix rattler rattler-build
cd "$scratch" || exit

make_tarball() {
    make --silent -C "$build" dist && mv "$build"/monarch-*.tar.gz . &&
        mkdir source && tar -xf monarch-*.tar.gz --strip-components=1 -C source
}

make_deb() {
    cp -a source deb-source && cd deb-source &&
        OWN_UCX=$ucx_prefix dpkg-buildpackage -b --no-sign -Ppkg.ucx-monarch.own-ucx &&
        dpkg-deb --extract ../ucx-monarch_*.deb ../deb
}

# rpm does not know what dpkg has installed, hence --nodeps.
make_rpm() {
    rpmbuild -tb --nodeps --define "_topdir $scratch/rpmbuild" \
        --define "ucx_prefix $ucx_prefix" monarch-*.tar.gz &&
        mkdir rpm && rpm2cpio rpmbuild/RPMS/*/ucx-monarch-[0-9]*.rpm | cpio -id --directory rpm
}

make_conda() {
    "$deps/rattler/bin/rattler-build" build --recipe source/contrib/conda \
        --output-dir channel --channel conda-forge &&
        "$(conda_tool)" create --yes --prefix "$scratch/conda" --override-channels \
            --channel "file://$scratch/channel" --channel conda-forge ucx-monarch
}

check "make dist" make_tarball
for kind in deb rpm; do
    check "$kind: the package builds" "make_$kind"
    check_installed "$kind: its plugin carries traffic" "$ucx_prefix" \
        UCX_PLUGIN_PATH="$(find "$scratch/$kind" -type d -name ucx)"
done
check "conda: the package builds and installs" make_conda
check_installed "conda: it carries traffic with only UCX_TLS set" "$scratch/conda"
finish
