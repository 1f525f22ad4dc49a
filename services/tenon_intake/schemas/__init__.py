"""Generates the JSON Schemas and the OpenAPI document from the types that Tenon encodes."""
