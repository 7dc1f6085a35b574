"""Time one secure sum among many sites, all in this process, in seconds of CPU time.

Example:
    python tools/secure_sum.py --sites 20 50 100
"""

import argparse
import time
from collections import Counter

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric import ec

from fedgraph.deploy import digits
from fedgraph.deploy.credentials import public_text
from fedgraph.deploy.masking import Masker
from fedgraph.deploy.secure import SecureSum


def measure(count: int, size: int, lost: int) -> str:
    keys = {f"site{k:04}": ec.generate_private_key(ec.SECP384R1()) for k in range(count)}
    roster = {name: public_text(key) for name, key in keys.items()}
    maskers = {name: Masker(name, key) for name, key in keys.items()}
    gone, at_sites = set(list(keys)[:lost]), Counter()
    values, expected = {"Sums": {"value": torch.ones(size)}}, {"Sums": {"value": (size,)}}

    def ask(step, arguments, read):
        replies = {}
        for site, given in arguments.items():
            if step == "masked" and site in gone:
                continue
            start = time.process_time()
            if step == "keys":
                given = {"roster": roster, "min_sites": 2}
            elif step == "masked":
                given = given | {"arrays": digits.encode(values, ())}
            reply = getattr(maskers[site], step)(**given)
            at_sites[site] += time.process_time() - start
            replies[site] = read(site, reply)
        return replies

    start = time.process_time()
    _, sums = SecureSum(ask, roster, {name: {} for name in keys}, digits.shapes(expected, ())).run()
    total = digits.decode(sums, expected, ())["Sums"]["value"]
    opening = time.process_time() - start - at_sites.total()
    assert np.all(total.numpy() == count - lost)
    return f"{count:6}{lost:6}{opening:13.2f}{max(at_sites.values()):10.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, nargs="+", default=[100])
    parser.add_argument("--values", type=int, default=10_000, help="The numbers in an upload.")
    parser.add_argument("--lost", type=int, default=0, help="The sites lost before they upload.")
    options = parser.parse_args()
    print(" sites  lost  coordinator  one site")
    for count in options.sites:
        print(measure(count, options.values, options.lost), flush=True)
