"""A results folder: its store, the tables that are written from it, and the journal that format 1 had."""
