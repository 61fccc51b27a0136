"""A budget holds at whichever isolation level a PostgreSQL server gives its sessions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from metered_fetch.errors import BudgetExceeded
from metered_fetch.job.account import Account
from metered_fetch.job.sections import Budget
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.ledger import Ledger

pytestmark = [pytest.mark.slow, pytest.mark.airflow]


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_rival_workers_spend_a_budget_exactly(postgres, level):
    name = level.replace(" ", "_")
    url = postgres.database(name)
    with sa.create_engine(url, poolclass=sa.pool.NullPool).begin() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")

    def spend(worker):
        granted = 0
        with closing(Database(url, outage_timeout=0)) as database, suppress(BudgetExceeded):
            ledger = Ledger(database, "shop", f"run {worker}", Budget(per_month=50), Account())
            while True:
                granted += ledger.debit(0, needed=1, wanted=1, planned=False)
        return granted

    with ThreadPoolExecutor(8) as workers:
        assert sum(workers.map(spend, range(8))) == 50
