"""Rewrite a formula into the form that a person would write."""
