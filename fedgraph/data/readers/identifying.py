"""Columns that identify a person. They are no features, even where many rows share a value."""

import re
from collections.abc import Iterable

from fedgraph.data.names import role_key

# Whole names, as `role_key` spells them, perhaps after a word for whose they are.
WHOSE = r"(patient|customer|client|user|member|employee|person|holder|contact|mothers?|fathers?)?"
NAME = re.compile(
    WHOSE + r"((first|last|full|given|family|middle|maiden|birth|fore|sur|nick|l|f)names?|maiden)"
    r"|(patient|customer|client|employee|person|contact)name"
)
ADDRESS = re.compile(
    WHOSE + r"((home|street|postal|mailing|billing|shipping|delivery)?(address|addr)(line)?\d?"
    r"|street(name)?|house(number|no))"
)
NUMBER = re.compile(
    WHOSE + r"((passport|ssn|socialsecurity|nationalinsurance|nationalid|taxid|iban|mrn"
    r"|driv(ers?|ing)licen[cs]e|drivers|(tele|cell|mobile|home|work)?phone|mobile|fax)"
    r"(number|no|nr|num|id)?|email(address)?|(card|creditcard|nhs)(number|no))"
)
PLACE = re.compile(r"lat(itude)?|lon(g|gitude)?|lng")
# Alone, these words can mean anything. Together they are the parts of a name.
NAME_PARTS = {"prefix", "first", "middle", "last", "suffix"}


def identifies(name: str, table: Iterable[str]) -> str:
    """What a column's name says that it holds of a person, given all the table's names; or ""."""
    key = role_key(name)
    if NAME.fullmatch(key) or (key in NAME_PARTS and {"first", "last"} <= {*map(role_key, table)}):
        return "name"
    if ADDRESS.fullmatch(key):
        return "address"
    if NUMBER.fullmatch(key):
        return "number or contact"
    if PLACE.fullmatch(key):
        others = [other for other in table if not PLACE.fullmatch(role_key(other))]
        if {"name", "address"} <= {identifies(other, others) for other in others}:
            return "address"
    return ""
