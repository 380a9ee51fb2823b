# SPDX-License-Identifier: BSD-3-Clause
# Build with: rattler-build build --recipe contrib/conda
package:
  name: ucx-monarch
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - ./autogen.sh
    - >-
      ./configure --prefix="$PREFIX" --with-ucx="$PREFIX" --disable-werror
      --without-gtest --without-mpi
    - make -j"$CPU_COUNT" install
    - find "$PREFIX/lib/ucx" -name '*monarch*.la' -delete

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - autoconf
    - automake
    - libtool
    - make
  host:
    - rdma-core
    - ucx ${{ ucx }}.*
  run:
    # The plugin works with one minor release of UCX.
    - ${{ pin_compatible('ucx', lower_bound='x.x', upper_bound='x.x') }}

tests:
  - script:
      - ucx_info -c | grep UCX_MONARCH_

about:
  summary: RDMA transport plugin for UCX
  license: BSD-3-Clause
  license_file: LICENSE
