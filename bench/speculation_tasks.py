"""Work whose answers repeat themselves or their prompts, and prose that does not. No two requests
are the same."""

import json
from typing import Any

Task = dict[str, Any]

INVENTORY = '''import csv
from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: float
    quantity: int


def read_items(path):
    items = []
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            items.append(Item(row["name"], float(row["price"]), int(row["quantity"])))
    return items


def total_value(items):
    """What the stock would sell for."""
    return sum(item.price * item.quantity for item in items)


def running_low(items, limit=5):
    low = [item for item in items if item.quantity < limit]
    return sorted(low, key=lambda item: item.quantity)


def print_report(items):
    for item in running_low(items):
        print(f"{item.name}: only {item.quantity} left")
    print(f"{len(items)} items, worth {total_value(items):.2f}")
'''

CART = """function totalPrice(cart, taxRate) {
  var total = 0;
  for (var i = 0; i < cart.length; i++) {
    var line = cart[i];
    if (line.quantity > 0) {
      total += line.price * line.quantity;
    }
  }
  var tax = total * taxRate;
  return Math.round((total + tax) * 100) / 100;
}

function addToCart(cart, product) {
  var existing = cart.find(function (line) {
    return line.id === product.id;
  });
  if (existing) {
    existing.quantity += 1;
    return cart;
  }
  var added = { id: product.id, price: product.price, quantity: 1 };
  return cart.concat([added]);
}

module.exports = { totalPrice, addToCart };
"""

NOTICE = """The libary will be closed on Monday while the heating is repaired. Books that are due \
on that day can be returned on Tuesday without a fine. The reading room on the second floor will \
stay open untill eight in the evening for the rest of the week, and the story hour moves to \
Thursday morning.

Members who have reserved a computer will recieve a message with a new time. We apologise for any \
trouble that this may cause, and thank you for your patiense. Questions can be left at the front \
desk or sent to the branch manager.
"""

EDITOR = "You edit files. Reply with the whole of the changed file, and nothing else."

EDITS = [
    ("Change the default limit from 5 to 10, and add a function cheapest(items)", INVENTORY),
    ("Rename totalPrice to grandTotal", CART),
    ("Correct the spelling", NOTICE),
]

SUPPORT_AGENT = """You are a shop's support agent. Think, then call one tool.
Tools: track_order(order_id), refund_order(order_id), cancel_order(order_id), \
change_address(order_id, address)."""

SUPPORT_EXAMPLE = [
    "Where is my order 1042?",
    "Thought: The customer wants to know where order 1042 is. I should call the track_order tool.\n"
    'Action: {"name": "track_order", "arguments": {"order_id": "1042"}}',
]

TICKETS = [
    "Please cancel order 2231, I bought it by mistake.",
    "The lamp in order 5817 arrived broken. I want my money back.",
    "Has order 7304 shipped yet?",
    "I have moved. Send order 3966 to 12 Mill Lane, York.",
    "Refund order 8450 please, the shoes do not fit.",
    "I no longer need order 6129.",
    "Order 4783 is a week late. Where is it?",
    "Deliver order 9025 to my office at 4 Bridge Street instead.",
    "I was charged twice for order 1578 and want a refund.",
    "Stop order 2690 before it leaves the warehouse.",
]

CODING_AGENT = "You are a coding agent. Reply with the whole of the current code, and nothing else."

ACCOUNT = """class Account:
    def __init__(self, owner):
        self.owner = owner
        self.balance = 0

    def deposit(self, amount):
        self.balance += amount

    def withdraw(self, amount):
        self.balance -= amount
"""

CODING_TURNS = [
    f"```python\n{ACCOUNT}```\n\nMake withdraw raise ValueError if the balance is too low.",
    "test_negative failed: deposit must raise ValueError for a negative amount. Fix it.",
    "The tests pass. Now add a method get_balance.",
    "The linter says: missing type hints. Add them.",
    "test_transfer failed: Account has no attribute 'transfer'. Add it.",
]

STRING, INTEGER, BOOLEAN = ({"type": name} for name in ("string", "integer", "boolean"))


def record(**properties: object) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


# Each has a schema of its own, so that no earlier answer has its keys.
EXTRACTIONS = [
    (
        "Maria Lopez, 34, is a nurse in Seville. Write to her at maria@example.com.",
        record(first_name=STRING, last_name=STRING, age=INTEGER, occupation=STRING, email=STRING),
    ),
    (
        "Flight BA283 leaves London for Los Angeles from gate 14. It is on time.",
        record(
            flight_number=STRING,
            departure_city=STRING,
            arrival_city=STRING,
            gate_number=INTEGER,
            status={"enum": ["on time", "delayed", "cancelled"]},
        ),
    ),
    (
        "The Aero 2 kettle by Brandt costs 39 euros, holds 2 litres, and is in stock.",
        record(
            product_name=STRING,
            manufacturer=STRING,
            price=record(amount=INTEGER, currency=STRING),
            capacity_litres=INTEGER,
            in_stock=BOOLEAN,
        ),
    ),
    (
        "Dune was written by Frank Herbert in 1965, and Emma by Jane Austen in 1815.",
        record(
            books={
                "type": "array",
                "items": record(title=STRING, author=STRING, publication_year=INTEGER),
            }
        ),
    ),
    (
        "Since the update, the app crashes whenever I open the settings page on Android. Urgent!",
        record(
            summary=STRING,
            affected_platform=STRING,
            severity={"enum": ["low", "medium", "high"]},
            is_regression=BOOLEAN,
        ),
    ),
    (
        "The budget meeting is on 2025-03-14 in room 6, for 45 minutes, with Ann, Raj and Tom.",
        record(
            event_title=STRING,
            start_date=STRING,
            location=STRING,
            duration_minutes=INTEGER,
            attendees={"type": "array", "items": STRING},
        ),
    ),
]

PROSE = [
    "Write a short story about a lighthouse keeper who finds a letter.",
    "Explain why the sky is blue and sunsets are red.",
    "Describe a walk through an old city at night.",
    "What makes a friendship last? Answer in an essay.",
]


def tasks() -> list[Task]:
    """In the form that speculation_bench.cpp describes."""
    edits = [f"```\n{text}```\n\n{edit}." for edit, text in EDITS]
    return [
        *(
            {"category": "editing", "system": EDITOR, "dialogue": [edit], "max_tokens": 400}
            for edit in edits
        ),
        *(
            {
                "category": "agent_calls",
                "system": SUPPORT_AGENT,
                "example": SUPPORT_EXAMPLE,
                "dialogue": [ticket],
            }
            for ticket in TICKETS
        ),
        {
            "category": "agent_code",
            "system": CODING_AGENT,
            "dialogue": CODING_TURNS,
            "max_tokens": 400,
        },
        *(
            {
                "category": "json_schema",
                "dialogue": [f"Give the facts of this text as JSON.\n\n{text}"],
                "schema": json.dumps(schema),
            }
            for text, schema in EXTRACTIONS
        ),
        *({"category": "prose", "dialogue": [prompt], "temperature": 0.7} for prompt in PROSE),
    ]
