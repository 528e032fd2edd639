float$N from_half$N(ushort$N h) { return vload_half$N(0, (const half *)&h); }
ushort$N to_half$N(float$N x) { ushort$N h; vstore_half$N_rte(x, 0, (half *)&h); return h; }
