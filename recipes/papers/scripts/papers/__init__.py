"""The experiments of the ICSI and LIA papers: what to run, what each paper found, and whether that holds."""
