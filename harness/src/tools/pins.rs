//! The conda-forge packages that may be downloaded, with the digests that the channel lists.

/// One file of the channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pin<'a> {
    pub platform: &'a str,
    pub package: &'a str,
    pub version: &'a str,
    /// The rest of the file's name: the build and the extension.
    pub build: &'a str,
    pub size: u64,
    pub sha256: &'a str,
}

impl Pin<'_> {
    pub fn file_name(&self) -> String {
        format!("{}-{}-{}", self.package, self.version, self.build)
    }
}

/// The versions of a package go from oldest to newest.
pub(super) const PINS: &[Pin<'static>] = &[
    Pin {
        platform: "linux-64",
        package: "bubblewrap",
        version: "0.11.1",
        build: "h008f793_0.conda",
        size: 51_188,
        sha256: "63cba44b69dc6c5685d393b9a9354c775519f9dc5cbf3429e1c5a31350479133",
    },
    Pin {
        platform: "linux-64",
        package: "etcd",
        version: "3.4.16",
        build: "ha8f183a_0.tar.bz2",
        size: 23_939_076,
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-client",
        version: "1.29.4",
        build: "hca7a7c1_0.conda",
        size: 22_165_342,
        sha256: "ca4a46621883ace084fc4ce3ccc36850f15f0e860b1e997f04aa88b3aeb664c9",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-client",
        version: "1.30.3",
        build: "haa56f51_0.conda",
        size: 22_671_601,
        sha256: "88b0ac855600f255ae60a4c58a11ceee2258e520e3f9d2a90dead86ffe89f1a5",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-client",
        version: "1.31.4",
        build: "h6d84b8b_0.conda",
        size: 23_709_935,
        sha256: "88cc0f8eec6115f9139d5d30ebad3f3e1c67480bb327ace3e45e1853258b5a56",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-client",
        version: "1.32.3",
        build: "h6d84b8b_0.conda",
        size: 23_829_497,
        sha256: "387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-client",
        version: "1.33.4",
        build: "hc050d84_0.conda",
        size: 26_160_218,
        sha256: "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-client",
        version: "1.34.3",
        build: "h6950dcc_0.conda",
        size: 26_335_888,
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-helm",
        version: "3.19.0",
        build: "h519d9b9_0.conda",
        size: 13_138_650,
        sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-kind",
        version: "0.31.0",
        build: "ha770c72_0.conda",
        size: 3_794_130,
        sha256: "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-server",
        version: "1.29.4",
        build: "hca7a7c1_0.conda",
        size: 72_923_860,
        sha256: "5faca8d0481bde579f00d1fda0b4a97e0b33f36526a9ea1188a75a0fbfe381d3",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-server",
        version: "1.30.3",
        build: "haa56f51_0.conda",
        size: 70_107_619,
        sha256: "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-server",
        version: "1.31.4",
        build: "h6d84b8b_0.conda",
        size: 64_643_914,
        sha256: "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-server",
        version: "1.32.3",
        build: "h6d84b8b_0.conda",
        size: 65_924_878,
        sha256: "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-server",
        version: "1.33.4",
        build: "hc050d84_0.conda",
        size: 73_267_196,
        sha256: "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
    },
    Pin {
        platform: "linux-64",
        package: "kubernetes-server",
        version: "1.34.3",
        build: "h6950dcc_0.conda",
        size: 62_080_794,
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    },
    Pin {
        platform: "linux-64",
        package: "kustomize",
        version: "5.8.1",
        build: "ha8f183a_0.conda",
        size: 8_858_163,
        sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
    },
];
