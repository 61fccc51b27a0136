"""What `policy.urls` tells of one URL, for a column of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from metered_fetch.policy.urls import MAX_URL_LENGTH, PLAIN_PATH, normalise, origin_of


def origins_of(urls: pa.Array) -> pa.DictionaryArray:
    """Most lists are of one site, which is quick to see."""
    if len(urls) and pc.all(pc.starts_with(urls, f"{(first := origin_of(urls[0].as_py()))}/")).as_py():
        return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), len(urls)), [first])
    return pc.extract_regex(urls, "(?s)^(?P<origin>.{0,8}[^/]*)").field(0).dictionary_encode()


def by_origin(origins: pa.DictionaryArray, value_of: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    """Return a value for each URL, which is worked out once for each origin."""
    return pa.array(map(value_of, origins.dictionary.to_pylist()), kind).take(origins.indices)


def count_origins(urls: pa.Array) -> Counter[str]:
    origins = origins_of(urls)
    if len(names := origins.dictionary.to_pylist()) == 1:
        return Counter({names[0]: len(urls)})
    return Counter(
        {names[each["values"]]: each["counts"] for each in pc.value_counts(origins.indices).to_pylist()}
    )


def are_normalised(texts: pa.Array) -> pa.Array:
    """Mark the texts that `normalise` is sure to leave as they are."""
    is_sound = by_origin(
        origins_of(texts), lambda origin: normalise(f"{origin}/") == f"{origin}/", pa.bool_()
    )
    is_plain = pc.match_substring_regex(texts, f"^https?://[^/?]+{PLAIN_PATH}$")
    is_short = pc.less_equal(pc.binary_length(texts), MAX_URL_LENGTH)
    return pc.and_(pc.and_(is_plain, is_short), is_sound)


def fingerprints(texts: pa.Array) -> pa.Array:
    """As `fingerprint`, with no call in Python for each."""
    # A few at a time, so that Python reuses its memory for them.
    parts = (texts[at : at + 4096].cast(pa.binary()).to_pylist() for at in range(0, len(texts), 4096))
    hashes = pa.concat_arrays(
        [
            pa.nulls(0, pa.uint64()),
            *(pa.array(list(map(xxh3_64_intdigest, part)), pa.uint64()) for part in parts),
        ]
    )
    return pc.shift_right(hashes, pa.scalar(1, pa.uint64())).cast(pa.int64())


def places_of(mask: pa.Array) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist())
