"""hloviz"""
