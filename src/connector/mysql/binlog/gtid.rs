//! Global transaction ids, in MySQL's form and in MariaDB's.

use std::collections::BTreeMap;
use std::fmt;

use uuid::Uuid;

use super::super::flavor::Flavor;
use crate::connector::change_log::Unread;

#[derive(Clone, Copy, Debug)]
pub enum Gtid {
    MySql { server: Uuid, number: u64 },
    MariaDb { domain: u32, server: u32, number: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum GtidSet {
    /// The first and last numbers of each run, in order, with a gap between any two.
    MySql(BTreeMap<Uuid, Vec<(u64, u64)>>),
    /// The server and the number of each domain's last transaction.
    MariaDb(BTreeMap<u32, (u32, u64)>),
}

impl GtidSet {
    /// Returns `None` for a set with tags too.
    pub fn parse(text: &str, flavor: Flavor) -> Option<Self> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        if flavor.mariadb {
            let last = |item: &str| {
                let [domain, server, number] = item.split('-').collect::<Vec<_>>()[..] else { return None };
                Some((domain.parse().ok()?, (server.parse().ok()?, number.parse().ok()?)))
            };
            return items.map(last).collect::<Option<_>>().map(Self::MariaDb);
        }
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            first.parse().ok().zip(last.parse().ok())
        };
        let runs = |item: &str| {
            let (server, runs) = item.split_once(':')?;
            Some((server.parse().ok()?, runs.split(':').map(run).collect::<Option<_>>()?))
        };
        items.map(runs).collect::<Option<_>>().map(Self::MySql)
    }

    /// Reads MySQL's binary form, in which a run ends before its second number.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = Unread(bytes);
        let mut servers = BTreeMap::new();
        for _ in 0..rest.little(8)? {
            let server = Uuid::from_slice(rest.take(16)?).ok()?;
            let runs = (0..rest.little(8)?).map(|_| Some((rest.little(8)?, rest.little(8)?.checked_sub(1)?)));
            servers.insert(server, runs.collect::<Option<_>>()?);
        }
        Some(Self::MySql(servers))
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self::MySql(servers) = self else { return Vec::new() };
        let mut bytes = (servers.len() as u64).to_le_bytes().to_vec();
        for (server, runs) in servers {
            bytes.extend(server.as_bytes());
            bytes.extend((runs.len() as u64).to_le_bytes());
            bytes.extend(
                runs.iter().flat_map(|(first, last)| [*first, last.saturating_add(1)]).flat_map(u64::to_le_bytes),
            );
        }
        bytes
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::MySql(servers) => servers.is_empty(),
            Self::MariaDb(domains) => domains.is_empty(),
        }
    }

    pub fn add(&mut self, gtid: Gtid) {
        match (self, gtid) {
            (Self::MariaDb(domains), Gtid::MariaDb { domain, server, number }) => {
                domains.insert(domain, (server, number));
            }
            (Self::MySql(servers), Gtid::MySql { server, number }) => {
                let runs = servers.entry(server).or_default();
                runs.insert(runs.partition_point(|(first, _)| *first < number), (number, number));
                runs.dedup_by(|next, before| {
                    let touches = next.0 <= before.1.saturating_add(1);
                    before.1 = if touches { before.1.max(next.1) } else { before.1 };
                    touches
                });
            }
            _ => {}
        }
    }

    pub fn contains(&self, gtid: Gtid) -> bool {
        match (self, gtid) {
            (Self::MariaDb(domains), Gtid::MariaDb { domain, number, .. }) => {
                domains.get(&domain).is_some_and(|(_, last)| number <= *last)
            }
            (Self::MySql(_), Gtid::MySql { server, number }) => self.has_run(&server, (number, number)),
            _ => false,
        }
    }

    pub fn includes(&self, other: &Self) -> bool {
        match other {
            Self::MariaDb(domains) => domains
                .iter()
                .all(|(&domain, &(server, number))| self.contains(Gtid::MariaDb { domain, server, number })),
            Self::MySql(servers) => {
                servers.iter().all(|(server, runs)| runs.iter().all(|run| self.has_run(server, *run)))
            }
        }
    }

    fn has_run(&self, server: &Uuid, (first, last): (u64, u64)) -> bool {
        let Self::MySql(servers) = self else { return false };
        servers.get(server).is_some_and(|runs| runs.iter().any(|run| run.0 <= first && last <= run.1))
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run =
            |(first, last): &(u64, u64)| if first == last { format!(":{first}") } else { format!(":{first}-{last}") };
        let items: Vec<_> = match self {
            Self::MariaDb(domains) => {
                domains.iter().map(|(domain, (server, number))| format!("{domain}-{server}-{number}")).collect()
            }
            Self::MySql(servers) => servers
                .iter()
                .map(|(server, runs)| format!("{server}{}", runs.iter().map(run).collect::<String>()))
                .collect(),
        };
        f.write_str(&items.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_when_their_gap_is_filled() {
        let server = Uuid::from_u128(7);
        let parse = |runs: &str| GtidSet::parse(&format!("{server}:{runs}"), Flavor::default());
        let mut set = parse("1-3:5:9-10").unwrap();
        [4, 7, 2, 11].into_iter().for_each(|number| set.add(Gtid::MySql { server, number }));
        assert_eq!(set.to_string(), format!("{server}:1-5:7:9-11"));
        assert_eq!(GtidSet::decode(&set.encode()), Some(set.clone()));
        assert!(set.includes(&parse("2-5:10").unwrap()) && !set.includes(&parse("5-7").unwrap()));
        assert_eq!(parse("1-3:tag:1"), None);
    }
}
