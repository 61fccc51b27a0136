"""Looks at a few of a site's pages, to propose a first job."""
