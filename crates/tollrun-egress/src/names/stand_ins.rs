//! The addresses that stand for names.

use std::collections::HashMap;
use std::net::Ipv4Addr;

/// 198.18.0.0/15 is reserved for benchmarks, so no public server is in it.
const FIRST: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const COUNT: u32 = 1 << 17;
pub(super) const MAX_NAMES: usize = 16_384;

#[derive(Default)]
pub(super) struct StandIns(HashMap<Ipv4Addr, String>);

impl StandIns {
    /// It gives `None` if there is no room for another name.
    ///
    /// The search starts from a hash of the name. An address that a command has kept from an earlier run then
    /// leads to the same name or to none, and hardly ever to another.
    pub(super) fn address_for(&mut self, name: &str) -> Option<Ipv4Addr> {
        let start = crc32fast::hash(name.as_bytes()) % COUNT;
        let all = (start..start + COUNT).map(|it| Ipv4Addr::from(FIRST.to_bits() + it % COUNT));
        // Some programs take these for a network's own address, or for its broadcast address.
        let mut usable = all.filter(|address| !matches!(address.octets(), [.., 0 | 255]));
        let address = usable.find(|address| self.name_of(*address).is_none_or(|it| it == name))?;
        if self.0.len() < MAX_NAMES {
            self.0.entry(address).or_insert_with(|| name.to_owned());
        }
        self.0.contains_key(&address).then_some(address)
    }

    pub(super) fn name_of(&self, address: Ipv4Addr) -> Option<&str> {
        self.0.get(&address).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_keeps_an_address_of_its_own_up_to_the_limit() {
        let mut stand_ins = StandIns::default();
        let names: Vec<String> = (0..MAX_NAMES).map(|number| format!("{number}.test")).collect();
        let addresses: Vec<_> = names.iter().map(|it| stand_ins.address_for(it).unwrap()).collect();
        assert_eq!(stand_ins.address_for("one.more"), None);
        for (name, address) in names.iter().zip(addresses) {
            assert_eq!(stand_ins.address_for(name), Some(address));
            assert_eq!(stand_ins.name_of(address), Some(name.as_str()));
            assert!(matches!(address.octets(), [198, 18 | 19, _, 1..=254]));
        }
    }
}
