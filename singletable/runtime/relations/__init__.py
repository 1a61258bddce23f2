"""Keeps relations true: every child has its parent, and totals and copies follow.

No query can show that a parent has no child, since an index lags and a transaction reaches each
item at its own time. So a parent counts its children, in the transaction that writes each.

`counts` is what is stored for that, `links` reads a child, `writes` adds to any write what its
relations ask, and `jobs` goes on after the commit, through a parent's children. `recount`
makes a parent's counts right, for `audit` and `migrate`.
"""
