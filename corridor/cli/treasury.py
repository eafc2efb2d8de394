"""`corridor treasury`"""

from typing import Annotated, Any

import typer

from corridor.cli.deciding import Reason, User, decide
from corridor.cli.printing import PAYMENT, TRAIL, print_list, print_record
from corridor.cli.running import AsJson, AssetCode, Id, Key, Limit, Shard, group, with_corridor

commands = group("The treasury's own moves, and payments that Corridor could not place.")

To = Annotated[str, typer.Option(metavar="ADDRESS", help="A Stellar address, G or M.")]
Memo = Annotated[str | None, typer.Option(help="Needs --memo-type.")]
MemoType = Annotated[str | None, typer.Option(help="text, id or hash (in hexadecimal).")]
Payment = Annotated[str, typer.Argument(help="Its id, or its transaction's hash.")]


@commands.command()
def show(limit: Limit = 100, shard: Shard = 0, as_json: AsJson = False) -> None:
    """Show the company's accounts, money in suspense, and payments that the books lack."""
    from corridor.treasury.views import show_treasury

    treasury = with_corridor(lambda app: show_treasury(app, limit=limit), shard)
    print_record(
        treasury, as_json, balances=["account", "asset", "balance"], in_suspense=PAYMENT, unbooked=PAYMENT
    )


@commands.command()
def moves(
    move_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    limit: Limit = 100,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """List the moves, newest first, or show one."""
    from corridor.treasury.views import get_move, list_moves

    if move_id is not None:
        print_record(with_corridor(lambda app: get_move(app, move_id)), as_json, **TRAIL)
    else:
        listed = with_corridor(lambda app: list_moves(app, limit=limit), shard)
        print_list(listed, as_json, ["id", "kind", "status", "asset", "amount", "to", "created_at"])


@commands.command()
def top_up(
    amount: str,
    key: Key,
    reason: Reason,
    asset: AssetCode = None,
    escrow: Annotated[bool, typer.Option("--escrow", help="Into the escrow instead.")] = False,
    user: User = None,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """Pay the company's own money into the treasury."""
    from corridor.treasury.actions import TopUp

    decide(
        TopUp(amount=amount, key=key, asset=asset, escrow=escrow, on_shard=shard),
        user,
        reason,
        as_json,
        **TRAIL,
    )


@commands.command()
def withdraw(
    amount: str,
    to: To,
    key: Key,
    reason: Reason,
    customer: Annotated[str | None, typer.Option(help="From this customer's balance.")] = None,
    fees: Annotated[bool, typer.Option("--fees", help="From the fees that the company has earned.")] = False,
    asset: AssetCode = None,
    memo: Memo = None,
    memo_type: MemoType = None,
    user: User = None,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """Pay a customer's balance, or earned fees, to a Stellar address."""
    from corridor.treasury.actions import Withdraw, WithdrawFees

    if fees == (customer is not None):
        raise typer.BadParameter("give either --customer or --fees")
    payment: dict[str, Any] = {"amount": amount, "to": to, "key": key, "asset": asset}
    payment |= {"memo": memo, "memo_type": memo_type, "on_shard": shard}
    action = WithdrawFees(**payment) if customer is None else Withdraw(customer=customer, **payment)
    decide(action, user, reason, as_json, **TRAIL)


@commands.command()
def sweep(
    amount: str,
    to: To,
    key: Key,
    reason: Reason,
    asset: AssetCode = None,
    memo: Memo = None,
    memo_type: MemoType = None,
    user: User = None,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """Pay out of the escrow what is owed for money that was spent beyond the bridge."""
    from corridor.treasury.actions import Sweep

    action = Sweep(amount=amount, to=to, key=key, asset=asset, memo=memo, memo_type=memo_type, on_shard=shard)
    decide(action, user, reason, as_json, **TRAIL)


@commands.command("return")
def return_(
    payment: Payment,
    reason: Reason,
    key: Annotated[str, typer.Option(help="Give a new one to try again after a failure.")] = "first",
    memo: Memo = None,
    memo_type: MemoType = None,
    user: User = None,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """Send a deposit in suspense back to where it came from."""
    from corridor.treasury.actions import Return

    decide(
        Return(payment=payment, key=key, memo=memo, memo_type=memo_type, on_shard=shard),
        user,
        reason,
        as_json,
        **TRAIL,
    )


@commands.command()
def cancel(
    move_id: Id,
    reason: Reason,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Ask for a move to be stopped. It ends `completed` if that came too late."""
    from corridor.treasury.actions import CancelMove

    decide(CancelMove(move=move_id), user, reason, as_json, **TRAIL)


@commands.command()
def assign(
    payment: Payment,
    reason: Reason,
    customer: Annotated[str | None, typer.Option(help="It is this customer's.")] = None,
    account: Annotated[str | None, typer.Option(help="Or the company's: capital, or losses.")] = None,
    user: User = None,
    shard: Shard = 0,
    as_json: AsJson = False,
) -> None:
    """Say whose a deposit in suspense is."""
    from corridor.treasury.corrections import Assign

    decide(Assign(payment=payment, customer=customer, account=account, on_shard=shard), user, reason, as_json)


@commands.command()
def book(
    payment: Payment, reason: Reason, user: User = None, shard: Shard = 0, as_json: AsJson = False
) -> None:
    """Book a payment out of our accounts that no request explains. The company bears it."""
    from corridor.treasury.corrections import BookOutside

    decide(BookOutside(payment=payment, on_shard=shard), user, reason, as_json)
