"""The least that an API could do: FastAPI takes the same body, and commits one row through SQLAlchemy."""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import Column, Integer, MetaData, Table, Text, create_engine, make_url
from sqlalchemy.ext.asyncio import create_async_engine


class Recipient(BaseModel):
    name: str
    account: str


class Payout(BaseModel):
    customer: str
    route: str
    amount: str
    recipient: Recipient


class Created(BaseModel):
    id: int


def main(url: str, port: str, connections: str) -> None:
    address = make_url(url).set(drivername="postgresql+psycopg")
    columns = (Column(name, Text) for name in ("customer", "route", "amount"))
    rows = Table("bare_payouts", MetaData(), Column("id", Integer, primary_key=True), *columns)
    rows.create(create_engine(address), checkfirst=True)
    insert = rows.insert().returning(rows.c.id)
    database, api = create_async_engine(address, pool_size=int(connections), max_overflow=0), FastAPI()

    @api.post("/v1/payouts", status_code=201)
    async def create(payout: Payout) -> Created:
        async with database.begin() as connection:
            return Created(id=await connection.scalar(insert, payout.model_dump(exclude={"recipient"})))

    uvicorn.run(api, port=int(port), access_log=False, log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
