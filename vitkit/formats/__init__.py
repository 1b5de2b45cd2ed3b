"""Files to trees and back. Containers yield records; dialects give records their meaning."""
