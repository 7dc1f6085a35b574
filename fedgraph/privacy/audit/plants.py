"""Secrets that one made-up node holds, in columns that are added to every site."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedgraph.data.columns.column import Column
from fedgraph.data.site_data import SiteData

AGE, SALARY, WARD = "audit_age", "audit_salary", "audit_ward"
LETTERS = list("bcdfghklmnprstvz")


@dataclass(frozen=True)
class Plants:
    """What is planted.

    Attributes:
        unit: A word after one age, as in `54 quill/d`.
        category: A ward that one node alone is in.
        salary: One salary, far above all others.
        amount: If the site has a log with amounts, one amount, far above all others.
    """

    unit: str
    category: str
    salary: float
    amount: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        unit, category = ("".join(rng.choice(LETTERS, 9)) for _ in range(2))
        # Plain letters beside one number are read as a remark, whatever the protection.
        return cls(
            f"{unit[:7]}/d", category, *(rng.uniform(2, 9, 2) * [1e12, 1e13]).round().tolist()
        )

    def into(self, site: SiteData, rng: np.random.Generator, holds: bool) -> SiteData:
        """The site with the three columns. Only a site that `holds` the secrets has them."""
        size = site.num_nodes
        cells = {
            AGE: [str(age) for age in rng.integers(18, 90, size)],
            SALARY: [f"{salary:.2f}" for salary in rng.normal(50, 10, size)],
            WARD: [f"ward {ward}" for ward in rng.choice(["a", "b"], size)],
        }
        if holds:
            node = rng.integers(size)
            cells[AGE][node] += f" {self.unit}"
            cells[SALARY][node], cells[WARD][node] = f"{self.salary:.2f}", self.category
        added = {name: Column.of(name, texts, "The audit") for name, texts in cells.items()}
        site = replace(site, columns={**site.columns, **added})
        if holds and has_amounts(site):
            assert site.events and site.events.amounts is not None
            amounts = site.events.amounts.copy()
            amounts[rng.integers(len(amounts))] = self.amount
            site = replace(site, events=replace(site.events, amounts=amounts))
        return site


def has_amounts(site: SiteData) -> bool:
    return bool(site.events and "amounts" in site.events.parts and len(site.events.sources))
