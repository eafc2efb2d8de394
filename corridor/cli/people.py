"""`corridor user`, `corridor proposal` and `corridor audit`"""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from corridor.cli.deciding import Reason, User, credentials, decide, password, report
from corridor.cli.printing import TRAIL, print_list, print_page, print_record
from corridor.cli.running import AsJson, Limit, group, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor
    from corridor.operators.decisions import Action

commands = group()
users = group("The people who can sign in.")
proposals = group("Actions that wait for a second person.")

Number = Annotated[int, typer.Argument(metavar="NUMBER", min=1, max=2**62)]


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"


@users.command()
def add(
    name: str,
    role: Annotated[
        Role | None, typer.Option(help="By default approver for the first two, and operator after them.")
    ] = None,
    reason: Reason = "a new user",
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Add a person. They type their password, or it is read from CORRIDOR_NEW_PASSWORD."""
    from corridor.operators.people import hash_password
    from corridor.operators.users import AddUser

    chosen = password("CORRIDOR_NEW_PASSWORD", f"New password for {name}", twice=True)

    async def action(_: "Corridor") -> "Action":
        return AddUser(name=name, password_hash=hash_password(chosen), as_role=role)

    decide(action, user, reason, as_json)


@users.command("role")
def set_role(name: str, role: Role, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Give a person another role."""
    from corridor.operators.users import SetRole

    decide(SetRole(name=name, as_role=role), user, reason, as_json)


@users.command()
def link(user: User = None, as_json: AsJson = False) -> None:
    """Make a one-time link that signs you in to the console. Put the console's address before it."""
    from corridor.console.sessions import link_for

    who = credentials(user)
    print_record({"path": with_corridor(lambda app: link_for(app, who))}, as_json)


@users.command()
def disable(name: str, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Stop a person from signing in, for good. Their open proposals can no longer be approved."""
    from corridor.operators.users import DisableUser

    decide(DisableUser(name=name), user, reason, as_json)


@users.command("password")
def change_password(user: User = None, as_json: AsJson = False) -> None:
    """Change your own password."""
    from corridor.operators.people import hash_password
    from corridor.operators.users import ChangePassword

    chosen = password("CORRIDOR_NEW_PASSWORD", "New password", twice=True)

    async def action(_: "Corridor") -> "Action":
        return ChangePassword(password_hash=hash_password(chosen))

    decide(action, user, "a new password", as_json)


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List everybody, the disabled included."""
    from corridor.operators.users import everybody

    print_list(with_corridor(everybody), as_json, ["name", "role", "created_at", "disabled_at"])


@proposals.command("list")
def list_proposals(as_json: AsJson = False) -> None:
    """List the open ones, oldest first."""
    from corridor.operators import approvals

    columns = ["id", "created_at", "proposer", "action", "summary", "reason"]
    print_page(with_corridor(approvals.list_proposals), as_json, columns)


@proposals.command()
def show(number: Number, as_json: AsJson = False) -> None:
    """Show a proposal, with the entries that approving it would book."""
    from corridor.operators import approvals

    proposal = with_corridor(lambda app: approvals.show_proposal(app, number))
    if not as_json:
        previews = proposal.pop("previews")
        proposal["entries"] = [entry for each in previews for entry in each["entries"]]
        proposal["refused"] = [each for each in previews if each["refusal"]]
    print_record(
        proposal, as_json, entries=["when", "kind", "debits", "credits"], refused=["subject", "refusal"]
    )


@proposals.command()
def approve(number: Number, user: User = None, as_json: AsJson = False) -> None:
    """Approve another person's proposal, and carry it out."""
    from corridor.operators import approvals

    who = credentials(user)
    result = with_corridor(lambda app: approvals.approve(app, who, number))
    report(result, as_json, **TRAIL, channels=["number", "account", "status"])


@proposals.command()
def reject(number: Number, reason: Reason, user: User = None, as_json: AsJson = False) -> None:
    """Turn a proposal down, or withdraw your own."""
    from corridor.operators import approvals

    who = credentials(user)
    with_corridor(lambda app: approvals.reject(app, who, number, reason))
    print_record({"proposal": number, "status": "rejected"}, as_json)


@commands.command()
def audit(
    subject: Annotated[str | None, typer.Option(help="Only about this id or name.")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """Show who decided what, and why, newest first."""
    from corridor.operators.audit import audit_page

    page = with_corridor(lambda app: audit_page(app, subject=subject, limit=limit))
    print_page(page, as_json, ["at", "action", "subject", "person", "approver", "via", "reason"])
