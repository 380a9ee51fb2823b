# SPDX-License-Identifier: BSD-3-Clause
ucx: ["1.22"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
