"""Stand-ins for the Hessian, what each costs, and the cache that keeps a fit supplied with one.

Nothing in this package can change an answer. A poor choice here costs only time.
"""
