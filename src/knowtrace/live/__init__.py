"""Mastery inside a running tutor: the tracker, its record of answers, and the HTTP service."""
