"""The features that a model is drawn from, and a small set of models in which all pairs meet.

A model is a dict from each feature to one of its variants, where None means that it is off.
To add a feature, list it here and give it a function in `models.py`.
"""

import random
from itertools import combinations

FEATURES = {
    "key_only": [None, "primary key", "index key"],
    "forms": [None, "keys", "values"],
    "encryption": [None, "scalar", "model"],
    "nested": [None, "value", "index key", "primary key"],
    "optional": [None, "index key"],
    "when": [None, "index key"],
    "each": [None, "set", "list"],
    "computed": [None, "index key"],
    "unique": [None, "plain", "when", "key", "attributes", "primary key"],
    "version": [None, "unbounded", "bounded", "small"],
    "timestamps": [None, "values", "index key"],
    "expiry": [None, "field", "ttl attribute"],
    "required": [None, "field"],
    "fill": [None, "new field", "former attribute"],
    "untyped": [None, "table"],
    "shared": [None, "table"],
    "shards": [None, "primary key", "index key"],
    "tables": [None, "two"],
    "client": ["boto3", "curl", "async"],
}
PLAIN = {feature: variants[0] for feature, variants in FEATURES.items()}
# The pairs that `check` refuses, with the code of its finding.
REFUSED = {
    (("unique", "attributes"), ("tables", "two")): "invalid-unique",
    **{(("each", each), ("shared", "table")): "invalid-pattern" for each in ("set", "list")},
    **{
        (("encryption", each), ("computed", "index key")): "invalid-key"
        for each in ("scalar", "model")
    },
}


def pairs_in(features):
    return set(combinations(((name, features[name]) for name in FEATURES if name in features), 2))


def allowed_pairs():
    variants = [(name, variant) for name in FEATURES for variant in FEATURES[name]]
    pairs = {(one, other) for one, other in combinations(variants, 2) if one[0] != other[0]}
    return pairs - REFUSED.keys()


def is_allowed(features):
    return pairs_in(features).isdisjoint(REFUSED)


def random_features(rng):
    """Models range from nearly bare to crowded, since one feature can hide another's fast path."""
    while True:
        density = rng.choice([0.15, 0.3, 0.5, 0.8])
        features = {
            name: rng.choice(variants[1:]) if rng.random() < density else variants[0]
            for name, variants in FEATURES.items()
        }
        if is_allowed(features):
            return features


def covering_array():
    """Models that hold every allowed pair between them, found greedily, as AETG does."""
    rng, missing, models = random.Random(0), allowed_pairs(), []
    while missing:
        starts = sorted(missing, key=str)
        candidates = [_completed(dict(rng.choice(starts)), missing, rng) for _ in range(10)]
        models.append(max(candidates, key=lambda each: len(pairs_in(each) & missing)))
        missing -= pairs_in(models[-1])
    return models


def _completed(features, missing, rng):
    """Gives each other feature the variant that meets the most missing pairs; off on a tie."""
    for name in rng.sample(list(FEATURES), len(FEATURES)):
        if name not in features:
            options = filter(is_allowed, (features | {name: each} for each in FEATURES[name]))
            features = max(options, key=lambda each: len(pairs_in(each) & missing))
    return {name: features[name] for name in FEATURES}
