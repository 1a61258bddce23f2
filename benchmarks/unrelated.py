"""Daintree's keys and patterns without its relations, so that an item can stand alone."""

from copy import copy

from models import daintree

table = copy(daintree.table)
table.relations, table.compiled = [], None
