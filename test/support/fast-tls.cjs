// Some OpenSSL configurations prefer P-384, which doubles the CPU time of a `vcsync sync`, because each watch has a
// connection of its own. The test workers and the processes that they start load this file first.
process.getBuiltinModule('node:tls').DEFAULT_ECDH_CURVE = 'X25519';
