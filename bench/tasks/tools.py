"""The tools that the tasks name: a small library, a railway and a school."""

BOOKS = {
    "dune": (412, 9.5),
    "emma": (474, 6.0),
    "beloved": (324, 11.25),
    "ulysses": (730, 14.0),
    "solaris": (204, 8.75),
}
ALTITUDE = {"bern": 540, "madrid": 667, "vienna": 190, "sofia": 550, "riga": 6}
NEXT_STATION = {"ashby": "Brill", "brill": "Colne", "colne": "Deal", "deal": "Epsom", "epsom": "Frome"}
PLATFORMS = {"ashby": 2, "brill": 5, "colne": 3, "deal": 8, "epsom": 4, "frome": 6}
TEACHER = {"S1": "T4", "S2": "T6", "S3": "T4", "S5": "T8"}
SUBJECT = {"T4": "history", "T6": "physics", "T8": "music"}
TRIPS = [
    ("ana", 12, "bus"),
    ("ben", 40, "train"),
    ("ana", 7, "bike"),
    ("cleo", 85, "train"),
    ("ben", 15, "bus"),
    ("ana", 33, "train"),
    ("cleo", 4, "bike"),
    ("dev", 26, "train"),
]


def list_books() -> list:
    """Returns the titles of all books, as a list of strings."""
    return list(BOOKS)


def page_count(title: str) -> int:
    """Returns the number of pages of a book.

    Args:
        title: The book's title, in lower case.
    """
    return BOOKS[title][0]


def book_cost(title: str) -> float:
    """Returns what one copy of a book costs.

    Args:
        title: The book's title, in lower case.
    """
    return BOOKS[title][1]


def altitude(city: str) -> int:
    """Returns the height of a city above the sea, in metres.

    Args:
        city: The name of the city.
    """
    return ALTITUDE[city.lower()]


def next_station(station: str) -> str:
    """Returns the name of the station that follows a station on the line.

    Args:
        station: The name of a station.
    """
    return NEXT_STATION[station.lower()]


def platform_count(station: str) -> int:
    """Returns how many platforms a station has.

    Args:
        station: The name of a station.
    """
    return PLATFORMS[station.lower()]


def teacher_of(student_id: str) -> str:
    """Returns the id of a student's teacher.

    Args:
        student_id: An id such as S9.
    """
    return TEACHER[student_id]


def subject_of(teacher_id: str) -> str:
    """Returns the subject that a teacher teaches.

    Args:
        teacher_id: An id such as T9.
    """
    return SUBJECT[teacher_id]


def list_trips() -> list:
    """Returns all trips, as a list of dicts with the keys 'person', 'km' and 'mode'."""
    return [{"person": person, "km": km, "mode": mode} for person, km, mode in TRIPS]
