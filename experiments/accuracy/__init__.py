"""`make accuracy`: scores answers, and not speed."""
