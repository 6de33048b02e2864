"""Protocols, which decide how many of its images each class gives to each task.

Each file has one function, `apply`, from portions to portions. It leaves them as they are while
its preset key has its default. `chain.py` lists the protocols in their order.
"""
