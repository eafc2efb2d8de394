"""An anchor that receives USDC and pays recipients, over SEP-1, 10, 12 and 31."""
