//! Which addresses a model may send the host to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use reqwest::Url;

/// IPv4 networks that are not the public internet, from IANA's special-purpose registry.
const RESERVED_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Not in the registry: Azure serves its virtual machines' settings at this public-looking address.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let within = |&(network, bits): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() >= bits
    };
    !RESERVED_V4.iter().any(within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4(embedded(high, low)),
        // Teredo and other protocol assignments, then documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x3fff).contains(&first),
    }
}

/// The address in a URL that names its host by number. Parsing has already normalised odd spellings.
pub(super) fn literal(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// Whether the user's entry, which is `*`, `host` or `host:port`, covers this URL.
pub(super) fn covers(entry: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    ["*", host, host.trim_matches(['[', ']']), &with_port].iter().any(|form| entry.eq_ignore_ascii_case(form))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public(host: &str) -> bool {
        is_public(literal(&Url::parse(&format!("http://{host}/")).unwrap()).unwrap())
    }

    #[test]
    fn reserved_addresses_are_not_public_however_they_are_spelled() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0 10.1.2.3 172.16.0.1 172.31.255.255 \
            192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255 \
            [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::1] [2002:7f00:1::] \
            [2001::1] [fe80::1] [fec0::1] [fd00:ec2::254] [ff02::1]";
        hosts.split_whitespace().for_each(|host| assert!(!public(host), "{host}"));
    }

    #[test]
    fn their_neighbours_are_public() {
        let hosts = "1.1.1.1 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 169.253.0.1 223.255.255.255 \
            [2606:4700::1111] [2001:4860::8888] [::ffff:8.8.8.8] [64:ff9b::808:808]";
        hosts.split_whitespace().for_each(|host| assert!(public(host), "{host}"));
    }

    #[test]
    fn an_entry_covers_only_its_host_and_port() {
        let covered = |entry, url| covers(entry, &Url::parse(url).unwrap());
        assert!(
            covered("Wiki.test", "http://wiki.test:81/") && covered("wiki.test:443", "https://wiki.test/")
        );
        assert!(covered("::1", "http://[::1]/") && covered("*", "http://wiki.test/"));
        assert!(!covered("wiki.test:81", "http://wiki.test/"));
        assert!(!covered("wiki.test", "http://wiki.test.other.test/"));
        assert!(!covered("wiki.test", "http://wiki.test@other.test/"));
    }
}
