"""Chooses the URLs to pay for, and prices them."""
