# SPDX-License-Identifier: BSD-3-Clause
# Reads lines "FILE TYPE SYMBOL", as nm gives them, and prints each pair of a
# file and one whose symbol it uses, for tsort.

$2 == "U" { used[$1, $3] = 1 }
$2 ~ /^[TDRB]$/ { home[$3] = $1 }

END {
    for (pair in used) {
        split(pair, parts, SUBSEP)
        if (parts[2] in home) {
            print parts[1], home[parts[2]]
        }
    }
}
