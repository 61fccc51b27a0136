# Merged under every job in this folder. A job's own keys win.
#
# These templates collect the local sandbox. Start it with `metered-fetch sandbox`,
# which prints the lines that set up their connections.
connection: sandbox

fetch:
  rate: 50/s  # for the sandbox only; remove this for a real site, which then gets 1/s

budget: {per_run: 1000, per_day: 10000, per_month: 100000}  # billed units
