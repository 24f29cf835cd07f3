"""Judging each call by the rules, and asking the user where they say so."""
