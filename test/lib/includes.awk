# SPDX-License-Identifier: BSD-3-Clause
# Prints each #include in the plugin that points up or across its layers.
# Run in the plugin's directory, on relative names.

BEGIN {
    split("ucx device md base rc/proto rc/queue rc/conn rc/uct rc/tag", order)
    for (i in order) {
        rank[order[i]] = i + 0
    }
    rank["rc/verbs"] = rank["rc/mlx5"] = 10
    rank["srd"] = rank["rc/proto"]
    rank["."] = 11

    for (i = 1; i < ARGC; i++) {
        is_ours[ARGV[i]] = 1
    }
}

function directory(path) {
    return sub(/\/[^\/]*$/, "", path) ? path : "."
}

function normalise(path) {
    sub(/^\.\//, "", path)
    while (sub(/[^\/.]+\/\.\.\//, "", path)) {}
    return path
}

function complain(text) {
    print FILENAME ":" FNR ": " text
    failed = 1
}

FNR == 1 {
    from = directory(FILENAME)
    if (!(from in rank)) {
        complain("the directory " from " is not a known layer")
    }
}

/^ *# *include/ {
    split($0, parts, /["<>]/)
    name = normalise(from "/" parts[2])
    if (!(name in is_ours)) {
        name = parts[2]
        sub(/^(uct\/ib\/)?monarch\//, "", name)
    }

    to = directory(name)
    if (!(name in is_ours)) {
        if (name ~ /\.\.\//) {
            complain(name " is outside the plugin")
        }
    } else if (to != from && (rank[to] >= rank[from] || to == "srd" && from != ".")) {
        complain(from " must not include from " to)
    }
}

/^ *# *(el)?if.*(UCT_API|UCT_VERNO|UCP_API)/ && from != "ucx" {
    complain("only ucx may depend on UCX's version")
}

tolower($0) ~ /nicsim/ { complain("the plugin must not know of the models") }

END { exit failed }
