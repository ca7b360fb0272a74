//! The conda-forge packages that may be downloaded, with the digests that the channel lists.

/// The only platform that has pins.
pub(super) const PLATFORM: &str = "linux-64";

/// The name of a file of the channel, and its SHA-256.
pub(super) type Pin = (&'static str, &'static str);

/// The versions of a package go from oldest to newest.
const PINS: &[Pin] = &[
    ("bubblewrap-0.11.1-h008f793_0.conda", "63cba44b69dc6c5685d393b9a9354c775519f9dc5cbf3429e1c5a31350479133"),
    ("etcd-3.4.16-ha8f183a_0.tar.bz2", "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4"),
    ("kubernetes-client-1.29.4-hca7a7c1_0.conda", "ca4a46621883ace084fc4ce3ccc36850f15f0e860b1e997f04aa88b3aeb664c9"),
    ("kubernetes-client-1.30.3-haa56f51_0.conda", "88b0ac855600f255ae60a4c58a11ceee2258e520e3f9d2a90dead86ffe89f1a5"),
    ("kubernetes-client-1.31.4-h6d84b8b_0.conda", "88cc0f8eec6115f9139d5d30ebad3f3e1c67480bb327ace3e45e1853258b5a56"),
    ("kubernetes-client-1.32.3-h6d84b8b_0.conda", "387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c"),
    ("kubernetes-client-1.33.4-hc050d84_0.conda", "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1"),
    ("kubernetes-client-1.34.3-h6950dcc_0.conda", "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e"),
    ("kubernetes-helm-3.19.0-h519d9b9_0.conda", "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899"),
    ("kubernetes-kind-0.31.0-ha770c72_0.conda", "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914"),
    ("kubernetes-server-1.29.4-hca7a7c1_0.conda", "5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3"),
    ("kubernetes-server-1.30.3-haa56f51_0.conda", "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6"),
    ("kubernetes-server-1.31.4-h6d84b8b_0.conda", "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8"),
    ("kubernetes-server-1.32.3-h6d84b8b_0.conda", "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d"),
    ("kubernetes-server-1.33.4-hc050d84_0.conda", "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9"),
    ("kubernetes-server-1.34.3-h6950dcc_0.conda", "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907"),
    ("kustomize-5.8.1-ha8f183a_0.conda", "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856"),
];

/// Each pin of a package, with its version. conda names a file `PACKAGE-VERSION-BUILD`.
pub(super) fn of(package: &str) -> impl DoubleEndedIterator<Item = (&'static str, Pin)> {
    PINS.iter().filter_map(move |pin| Some((pin.0.strip_prefix(package)?.split('-').nth(1)?, *pin)))
}
