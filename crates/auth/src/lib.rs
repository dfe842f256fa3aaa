//! Who a caller is and what it may do: certificates, tokens and authorizers.
