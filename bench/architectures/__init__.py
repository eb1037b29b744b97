"""Detectors written from their published shapes, laid out as their usual exporters lay them out."""
