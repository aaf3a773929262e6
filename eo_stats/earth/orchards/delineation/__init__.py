"""From detected trees and rows to the outlines of orchards."""
