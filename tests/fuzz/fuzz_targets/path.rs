//! The URL that a member gets has the caller's segments and no others, and asks the same again.
#![no_main]

use fleet_metrics::model::query::{Api, MemberQuery, Query, Segments, Via};

libfuzzer_sys::fuzz_target!(|url: &str| {
    for api in Api::ALL {
        let Ok(query) = Query::from_url(api, url) else { continue };
        let member_query = MemberQuery::for_adapter(&query, Via::default());
        let sent: http::Uri = member_query.tail().parse().unwrap();
        let asked = Segments::decode(url.split('?').next().unwrap()).unwrap();
        assert_eq!(Segments::decode(sent.path()).unwrap().as_vec(), asked.as_vec());
        assert!(
            !asked
                .as_vec()
                .iter()
                .any(|segment| matches!(*segment, "" | "." | "..") || segment.contains('%'))
        );
        // Printing a selector can lengthen it past the limit.
        if let Ok(again) = Query::from_url(api, member_query.tail()) {
            assert_eq!(MemberQuery::for_adapter(&again, Via::default()), member_query);
            assert_eq!((again.options.merge, again.options.on_failure), (None, None));
        }
    }
});
